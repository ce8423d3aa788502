//! The request that is sent, and the response that it has to get.

/// 200 bytes, as a small payment is.
pub const PAYMENT: &str = r#"{"amount":2000,"currency":"eur","customer":"cus_9s6XKzkNRiz8i3","payment_method":"pm_1NXyZ2eZvKYlo2C0","description":"Ride from the airport to the station","metadata":{"order":"673508192461","tip":0}}"#;

pub const RECEIPT_LENGTH: usize = 200;
/// A word of every receipt, which sealing has to hide.
pub const RECEIPT_WORD: &str = "succeeded";

const BEFORE: &str = r#"{"id":"ch_"#;
const AFTER: &str = r#"","amount":2000,"currency":"eur","status":"succeeded","customer":"cus_9s6XKzkNRiz8i3A","description":"Ride from the airport to the station","created":1798761600000}"#;
const ID_LENGTH: usize = 26;

const _: () = assert!(PAYMENT.len() == 200 && BEFORE.len() + ID_LENGTH + AFTER.len() == RECEIPT_LENGTH);

/// The answer to a payment. It quotes the key, so that one replayed for another key is seen to be wrong.
pub fn receipt(key: &[u8]) -> Vec<u8> {
    parts(key).concat()
}

pub fn is_receipt(body: &[u8], key: &[u8]) -> bool {
    parts(key).iter().try_fold(body, |rest, part| rest.strip_prefix(*part)).is_some_and(<[u8]>::is_empty)
}

fn parts(key: &[u8]) -> [&[u8]; 3] {
    [BEFORE.as_bytes(), key.get(..ID_LENGTH).unwrap_or(&[b'0'; ID_LENGTH]), AFTER.as_bytes()]
}
