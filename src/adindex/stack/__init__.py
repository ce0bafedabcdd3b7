"""Real Kafka, Redis and MariaDB on loopback, without Docker."""
