"""`rais compare`: strategies and seeds over a stream of experiences."""
