"""Image generation models: one class per backbone family, plus loading, LoRAs and memory planning."""
