//! The engine of Lakelet, and the traits that its plugins implement
