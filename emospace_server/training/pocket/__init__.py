"""Training of pocket: the base model on lighting captions, then its steering, and style LoRAs."""
