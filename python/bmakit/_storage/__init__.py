"""Files that bmakit writes: atomic replacement, the archive container and the saved-fit format."""
