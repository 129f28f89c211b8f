"""What a shell command would do. Whatever is not fully understood is never allowed on this package's word."""
