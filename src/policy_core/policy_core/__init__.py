"""Robot files, images, chunks and the understudy command."""
