//! Members on a scripted network.
