"""The same requests to Kafka and to Ringmill at every version, and what differs in the answers."""
