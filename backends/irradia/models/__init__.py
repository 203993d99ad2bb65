"""Published models that the user may enable: finding, downloading and remembering them. It needs no torch."""
