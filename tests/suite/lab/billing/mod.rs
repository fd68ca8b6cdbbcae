//! Billing, with a real database and a real endpoint that fail on demand.

mod delivery;
mod durability;
mod records;
mod service;
