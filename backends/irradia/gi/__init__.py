"""Neural global illumination, after RenderFormer++. See docs/architecture.md."""
