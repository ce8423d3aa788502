//! What the layer adds for a large body, beside the least that any fingerprint has to do.

use std::convert::Infallible;
use std::hint::black_box;

use anyhow::Result;
use bytes::Bytes;
use cpu_time::ProcessTime;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use crate::direct::Direct;
use crate::plan::Plan;
use crate::report::{Goal, Section, cells};
use crate::setup::Setup;

const BOUNDARY: &str = "----boundary7MA4YWxkTrZu0gW";

#[derive(Debug, Clone, Copy)]
enum Format {
    Opaque,
    Json,
    Form,
    Multipart,
}

impl Format {
    fn media_type(self) -> String {
        match self {
            Self::Opaque => "application/octet-stream".into(),
            Self::Json => "application/json".into(),
            Self::Form => "application/x-www-form-urlencoded".into(),
            Self::Multipart => format!("multipart/form-data; boundary={BOUNDARY}"),
        }
    }

    /// A body of at least `size` bytes. Members and fields are not in sorted order.
    fn body(self, size: usize) -> Bytes {
        let mut random = fastrand::Rng::with_seed(1);
        let (start, between, end) = match self {
            Self::Opaque => ("", "", String::new()),
            Self::Multipart => ("", "", format!("--{BOUNDARY}--\r\n")),
            Self::Json => (r#"{"transfers":["#, ",", "]}".into()),
            Self::Form => ("", "&", String::new()),
        };
        let mut body = Vec::from(start);
        for n in 0.. {
            let (id, amount) = (random.u64(..), random.u32(..1_000_000));
            body.extend(match self {
                Self::Opaque => id.to_le_bytes().to_vec(),
                Self::Json => format!(
                    r#"{{"id":"tr_{id:x}","amount":{amount},"currency":"eur","to":{{"name":"Café {n}","iban":"DE{id}"}},"note":"Invoice\n{n}"}}"#
                )
                .into(),
                Self::Form => format!("items%5B{n}%5D%5Bid%5D=tr_{id:x}&items%5B{n}%5D%5Bnote%5D=Caf%C3%A9+{amount}").into(),
                Self::Multipart => {
                    let head = format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"file{n}\"\r\n\r\n");
                    head.bytes().chain(std::iter::repeat_with(|| random.u8(..)).take(16_000)).chain(*b"\r\n").collect()
                }
            });
            if body.len() >= size {
                break;
            }
            body.extend(between.bytes());
        }
        body.extend(end.bytes());
        body.into()
    }

    /// One validating parse by the format's usual crate, which keeps nothing.
    async fn parse(self, body: &Bytes) -> Result<()> {
        match self {
            Self::Opaque => {}
            Self::Json => _ = black_box(serde_json::from_slice::<IgnoredAny>(body)?),
            Self::Form => form_urlencoded::parse(body).for_each(|pair| drop(black_box(pair))),
            Self::Multipart => {
                let whole = futures_util::stream::iter([Ok::<_, Infallible>(body.clone())]);
                let mut parts = multer::Multipart::new(whole, BOUNDARY);
                while let Some(mut part) = parts.next_field().await? {
                    while black_box(part.chunk().await?).is_some() {}
                }
            }
        }
        Ok(())
    }
}

pub async fn run(plan: &Plan) -> Result<Section> {
    let mut section = Section::default();
    section.table("Body | Layer adds, µs | SHA-256, µs | Parse, µs | Ratio | Goal");
    for (label, size) in [("64 KiB", 64 << 10), ("4 MiB", 4 << 20)] {
        for format in [Format::Opaque, Format::Json, Format::Form, Format::Multipart] {
            let (body, media_type) = (format.body(size), format.media_type());
            let count = plan.size((40 << 20) / size);
            let each = |start: ProcessTime| start.elapsed().as_secs_f64() * 1e6 / count as f64;
            let through =
                async |setup| Direct::new(&setup, count, &media_type, body.clone()).await?.pass().await;
            let measure = async |(): &()| {
                let added = through(Setup::MEMORY).await? - through(Setup::BARE).await?;
                let start = ProcessTime::now();
                for _ in 0..count {
                    black_box(Sha256::digest(black_box(&body)));
                }
                let (hash, start) = (each(start), ProcessTime::now());
                for _ in 0..count {
                    format.parse(&body).await?;
                }
                Ok([added, hash, each(start)])
            };
            let [added, hash, parse] = plan.compare(&[()], measure).await?[0];
            let (parse, goal) = if let Format::Opaque = format { (0.0, 1.3) } else { (parse, 1.5) };
            let verdict = Goal::AtMost(goal).judge(added / (hash + parse));
            section.row(format!("{format:?}, {label} | {} | {verdict}", cells(&[added, hash, parse])));
        }
    }
    Ok(section)
}
