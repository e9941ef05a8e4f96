//! What a node says of itself.

mod stages;
mod survey;
