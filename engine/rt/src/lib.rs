//! Pinned io_uring executors, mailboxes, timers, files and sockets, with a seeded simulation of them all.
