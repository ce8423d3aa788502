//! Two bodies share a fingerprint if other parsers read the same from them, and only then.

use std::collections::HashMap;
use std::hash::Hash;

use rand::prelude::*;

use super::meaning::{self, Json};
use super::{FORM, Fingerprint, JSON, post};

/// Compares each body with all that came before it. A body without a meaning stands for its bytes.
struct Ledger<M> {
    content_type: &'static str,
    read: fn(&[u8]) -> Option<M>,
    fingerprints: HashMap<Result<M, Vec<u8>>, Fingerprint>,
    bodies: HashMap<Fingerprint, Vec<u8>>,
}

impl<M: Eq + Hash> Ledger<M> {
    fn new(content_type: &'static str, read: fn(&[u8]) -> Option<M>) -> Self {
        Self { content_type, read, fingerprints: HashMap::new(), bodies: HashMap::new() }
    }

    fn check(&mut self, body: &[u8], origin: &str) {
        let fingerprint = post(self.content_type, body);
        let meaning = (self.read)(body).ok_or_else(|| body.to_vec());
        let shown = body.escape_ascii();
        match self.fingerprints.insert(meaning, fingerprint) {
            Some(earlier) => assert_eq!(earlier, fingerprint, "{origin}: {shown} is refused as a retry"),
            None => {
                if let Some(other) = self.bodies.insert(fingerprint, body.to_vec()) {
                    panic!("{origin}: {shown} is taken for {}", other.escape_ascii());
                }
            }
        }
    }

    fn check_all_sequences(&mut self, tokens: &[&str], longest: u32) {
        for length in 0..=longest {
            for number in 0..tokens.len().pow(length) {
                let token = |place| tokens[number / tokens.len().pow(place) % tokens.len()];
                self.check((0..length).map(token).collect::<String>().as_bytes(), "in sequence");
            }
        }
    }

    /// Checks spellings of one meaning, and each of them with one byte changed, added or dropped.
    fn check_spellings(&mut self, seed: u64, rng: &mut StdRng, spell: impl Fn(&mut StdRng) -> String) {
        let origin = format!("seed {seed}");
        let first = post(self.content_type, spell(rng));
        for _ in 0..3 {
            let body = spell(rng).into_bytes();
            assert_eq!(post(self.content_type, &body), first, "{origin}: {}", body.escape_ascii());
            self.check(&body, &origin);
            for _ in 0..4 {
                let start = rng.random_range(0..=body.len());
                let end = body.len().min(start + rng.random_range(0..2));
                let added = b"\"\\{}[],:01ae.- %&=+\0\xff".choose(rng).filter(|_| rng.random_bool(0.7));
                let damaged: Vec<_> =
                    body[..start].iter().chain(added).chain(&body[end..]).copied().collect();
                self.check(&damaged, &origin);
            }
        }
    }
}

#[test]
fn short_json_agrees_with_serde_json() {
    let mut ledger = Ledger::new(JSON, meaning::json);
    ledger.check_all_sequences(&["{", "}", "[", "]", ",", ":", "\"a\"", "\"a\":1", "1", "null", " "], 4);
    ledger.check_all_sequences(&["0", "1", "-", "+", ".", "e", " "], 5);
    ledger.check_all_sequences(&["\"", "\\", "\\ud83d", "\\ude00", "😀", " "], 5);
}

#[test]
fn short_forms_agree_with_form_urlencoded() {
    let tokens = ["a", "&", "=", "%", "%25", "%26", "%3d", "+", "%20", "[]", "25"];
    Ledger::new(FORM, meaning::form).check_all_sequences(&tokens, 4);
}

#[test]
fn random_json_agrees_with_serde_json() {
    let mut ledger = Ledger::new(JSON, meaning::json);
    for seed in 0..400 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let value = random_json(rng, 4);
        ledger.check_spellings(seed, rng, |rng| spell_json(&value, rng));
    }
}

#[test]
fn random_forms_agree_with_form_urlencoded() {
    let mut ledger = Ledger::new(FORM, meaning::form);
    for seed in 0..400 {
        let rng = &mut StdRng::seed_from_u64(seed);
        // Each group has a name of its own, and one to three values whose order counts.
        let groups: Vec<(String, Vec<String>)> = (0..rng.random_range(0..8))
            .map(|n| {
                (
                    format!("{n}{}", random_text(rng)),
                    (0..rng.random_range(1..4)).map(|_| random_text(rng)).collect(),
                )
            })
            .collect();
        ledger.check_spellings(seed, rng, |rng| {
            let mut turns: Vec<_> =
                groups.iter().enumerate().flat_map(|(n, group)| vec![n; group.1.len()]).collect();
            turns.shuffle(rng);
            let mut values: Vec<_> = groups.iter().map(|group| group.1.iter()).collect();
            let mut parameter = |n: usize| {
                format!("{}={}", percent(&groups[n].0, rng), percent(values[n].next().unwrap(), rng))
            };
            turns.into_iter().map(&mut parameter).collect::<Vec<_>>().join("&")
        });
    }
}

fn random_text(rng: &mut StdRng) -> String {
    let characters: Vec<_> = "aab\"\\/\n\0\u{7f}ÿé€😀{}[],:#%&=+ ".chars().collect();
    let length = *[0, 1, 1, 2, 3, 7, 8, 9, 17, 90].choose(rng).unwrap();
    (0..length).map(|_| characters.choose(rng).unwrap()).collect()
}

fn random_json(rng: &mut StdRng, depth: usize) -> Json {
    let items = 0..rng.random_range(0..6);
    match rng.random_range(0..if depth == 0 { 2 } else { 5 }) {
        0 => {
            Json::Bare(["0", "-1", "1.0", "12e-3", "true", "false", "null"].choose(rng).unwrap().to_string())
        }
        1 => Json::String(random_text(rng)),
        2 => Json::Array(items.map(|_| random_json(rng, depth - 1)).collect()),
        _ => Json::Object(items.map(|_| (random_text(rng), random_json(rng, depth - 1))).collect()),
    }
}

fn spell_json(value: &Json, rng: &mut StdRng) -> String {
    let text = match value {
        Json::Bare(text) => text.clone(),
        Json::String(text) => format!("\"{}\"", text.chars().map(|c| escape(c, rng)).collect::<String>()),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(|item| spell_json(item, rng)).collect::<Vec<_>>().join(","))
        }
        Json::Object(members) => {
            let mut members: Vec<_> = members
                .iter()
                .map(|(name, value)| {
                    spell_json(&Json::String(name.clone()), rng) + ":" + &spell_json(value, rng)
                })
                .collect();
            members.shuffle(rng);
            format!("{{{}}}", members.join(","))
        }
    };
    let mut space = || *["", "", "", " ", "\r\n\t", "\n           "].choose(rng).unwrap();
    [space(), &text, space()].concat()
}

fn escape(character: char, rng: &mut StdRng) -> String {
    if rng.random_bool(0.2) {
        return character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect();
    }
    let quoted = serde_json::to_string(&character).unwrap();
    quoted[1..quoted.len() - 1].to_owned()
}

fn percent(text: &str, rng: &mut StdRng) -> String {
    let spell = |byte: u8| match rng.random_range(0..4) {
        0 => format!("%{byte:02x}"),
        _ => form_urlencoded::byte_serialize(&[byte]).collect(),
    };
    text.bytes().map(spell).collect()
}
