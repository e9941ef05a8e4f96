"""What the scenarios are written with: brokers, real clients, Kafka's tools, and checkers.

It sees a broker only from outside: its command line, sockets, files and system calls.
"""
