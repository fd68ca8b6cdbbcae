//! What people see. Only `cli` imports this.

pub mod activity;
pub mod cells;
pub mod fields;
pub mod findings;
pub mod progress;
pub mod table;
pub mod terminal;
