"""The VGGT family of networks (Wang et al. 2025). Parameters are named as in the published checkpoints."""
