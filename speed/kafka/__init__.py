"""Kafka: kafka-python produces and looks after topics, and Faust consumes."""
