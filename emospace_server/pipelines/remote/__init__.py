"""`--model openai`: an image API generates each scene once, and the atmosphere model renders its moods."""
