"""Every feature, through every interface that offers it, on each store, at three sizes."""
