//! Every configuration key, declared once, and the properties parser.
