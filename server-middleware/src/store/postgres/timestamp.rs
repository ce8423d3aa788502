//! `timestamptz` on the wire: microseconds since 2000, with the largest value for infinity.

use std::time::Duration;

use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef};
use sqlx::{Decode, Encode, Postgres, Type};

use crate::store::Timestamp;
use crate::store::time::micros;

const YEAR_2000: i64 = 946_684_800_000_000;

/// Longer delays are cut to this, about 3,000 years, which `timestamptz` can still count either way from now.
const LONGEST: i64 = 100_000_000_000_000_000;

/// A delay in microseconds, to add to the database's clock or take from it.
pub(super) fn delay(duration: Duration) -> i64 {
    micros(duration).min(LONGEST)
}

pub(super) struct PgTime(pub(super) Timestamp);

impl Type<Postgres> for PgTime {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(1184))
    }
}

impl PgHasArrayType for PgTime {
    fn array_type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(1185))
    }
}

impl Encode<'_, Postgres> for PgTime {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let micros = if self.0.0 > LONGEST { i64::MAX } else { self.0.0.max(-LONGEST) - YEAR_2000 };
        Encode::<Postgres>::encode(micros, buffer)
    }
}

impl Decode<'_, Postgres> for PgTime {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(Self(Timestamp(<i64 as Decode<Postgres>>::decode(value)?.saturating_add(YEAR_2000))))
    }
}
