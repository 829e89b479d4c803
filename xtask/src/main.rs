//! Chores of the Lakelet repository
fn main() {}
