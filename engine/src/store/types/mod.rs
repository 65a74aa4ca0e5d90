//! The arguments and results of the traits' methods.

mod budget;
mod checkpoint;
mod endpoints;
mod events;
mod feed;
mod lanes;
mod log;
mod outbox;
mod registry;
mod result;
mod rewind;
mod rows;

pub use budget::*;
pub use checkpoint::*;
pub use endpoints::*;
pub use events::*;
pub use feed::*;
pub use lanes::*;
pub use log::*;
pub use outbox::*;
pub use registry::*;
pub use result::*;
pub use rewind::*;
pub use rows::*;
