//! The stores that go past one PostgreSQL database.

mod load;
mod records;
mod shards;
mod standby;
#[cfg(feature = "redis")]
mod valkey;
mod workers;
