"""Other projects' own test suites, run against a cluster of Ringmill or of Kafka."""
