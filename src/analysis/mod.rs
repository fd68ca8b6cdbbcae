//! Folds over jobs. All pure.

pub mod advice;
pub mod array;
pub mod cost;
pub mod efficiency;
pub mod overlap;
pub mod runs;
pub mod usage;
