"""Self-supervised pretraining: HiCo, its baseline SimCLR, and VID. Importing the room itself needs no torch."""
