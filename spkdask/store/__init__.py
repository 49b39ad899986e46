"""What a run keeps. Nothing outside this package knows the layout, which docs/store.md gives."""
