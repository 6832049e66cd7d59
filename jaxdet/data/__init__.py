"""Label formats, synthetic scenes, augmentation and loading."""
