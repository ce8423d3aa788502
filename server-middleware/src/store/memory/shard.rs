//! The records behind one lock, and the indexes that keep workers from scanning all of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytes::Bytes;
use hashbrown::HashTable;

use crate::store::{Record, RecordId, Selection, Timestamp, Update};

#[derive(Default)]
pub(super) struct Shard {
    /// The few records whose state is listed. Boxes and hashes make growing a table cheap.
    listed: HashTable<(u64, Box<Entry>)>,
    others: HashTable<(u64, Box<Entry>)>,
    /// When to look at the entry with this hash, earliest first. Stale unless it equals the entry's `reminder`.
    reminders: BinaryHeap<Reverse<(Timestamp, u64)>>,
}

struct Entry {
    id: RecordId,
    record: Record,
    /// Never later than the moment at which the record expires.
    reminder: Timestamp,
}

impl Entry {
    /// Copies the bytes into one buffer. A replay then reads one place in memory, and no slice keeps alive a larger
    /// buffer that is not counted. The request may be large and outlasts many updates, so it is copied apart.
    fn pack(&mut self) {
        let Record { head, history, response, .. } = &mut self.record;
        let mut buffer = Bytes::from([self.id.as_bytes(), head, history, response].concat());
        self.id = RecordId::from_bytes(buffer.split_to(self.id.as_bytes().len()));
        for field in [head, history, response] {
            *field = buffer.split_to(field.len());
        }
    }
}

impl Shard {
    pub(super) fn get(&self, hash: u64, id: &RecordId) -> Option<&Record> {
        let is_it = |slot: &(u64, Box<Entry>)| slot.0 == hash && slot.1.id == *id;
        self.listed.find(hash, is_it).or_else(|| self.others.find(hash, is_it)).map(|slot| &slot.1.record)
    }

    pub(super) fn insert(&mut self, hash: u64, id: RecordId, record: Record) {
        let mut entry = Box::new(Entry { id, record, reminder: Timestamp::NEVER });
        entry.record.request = Bytes::copy_from_slice(&entry.record.request);
        entry.pack();
        self.put(hash, entry);
    }

    pub(super) fn apply(&mut self, hash: u64, update: Update, now: Timestamp) {
        if let Some(mut entry) = self.take(hash, |entry| entry.id == update.id) {
            let changes_bytes =
                update.head.is_some() || update.history.is_some() || update.response.is_some();
            entry.record.apply(
                Update { request: update.request.as_deref().map(Bytes::copy_from_slice), ..update },
                now,
            );
            if changes_bytes {
                entry.pack();
            }
            self.put(hash, entry);
        }
    }

    pub(super) fn select(
        &self,
        selection: &Selection,
        now: Timestamp,
    ) -> impl Iterator<Item = (&RecordId, &Record)> {
        let wants_others = match selection {
            Selection::Prefix(_) => true,
            Selection::Expired => self.next_reminder(now).is_some(),
            _ => false,
        };
        let slots = self.listed.iter().chain(wants_others.then_some(&self.others).into_iter().flatten());
        slots
            .map(|(_, entry)| (&entry.id, &entry.record))
            .filter(move |(id, record)| selection.matches(id, record, now))
    }

    pub(super) fn pop_expired(&mut self, now: Timestamp) -> Option<(RecordId, Record)> {
        while let Some((reminder, hash)) = self.next_reminder(now) {
            self.reminders.pop();
            let Some(mut entry) = self.take(hash, |entry| entry.reminder == reminder) else { continue };
            if Selection::Expired.matches(&entry.id, &entry.record, now) {
                return Some((entry.id, entry.record));
            }
            entry.reminder = Timestamp::NEVER;
            self.put(hash, entry);
        }
        None
    }

    /// Gives back the room of a past peak, which no record is charged for any more.
    pub(super) fn shrink(&mut self) {
        for table in [&mut self.listed, &mut self.others] {
            if table.capacity() > 4 * table.len().max(8) {
                table.shrink_to_fit(|slot| slot.0);
            }
        }
        if self.reminders.capacity() > 4 * self.reminders.len().max(8) {
            self.reminders.shrink_to_fit();
        }
    }

    fn next_reminder(&self, now: Timestamp) -> Option<(Timestamp, u64)> {
        self.reminders.peek().map(|reminder| reminder.0).filter(|(at, _)| *at <= now)
    }

    fn take(&mut self, hash: u64, is_it: impl Fn(&Entry) -> bool) -> Option<Box<Entry>> {
        let mut tables = [&mut self.listed, &mut self.others].into_iter();
        tables.find_map(|table| {
            Some(table.find_entry(hash, |slot| slot.0 == hash && is_it(&slot.1)).ok()?.remove().0.1)
        })
    }

    fn put(&mut self, hash: u64, mut entry: Box<Entry>) {
        if entry.record.state.expires() && entry.record.due < entry.reminder {
            entry.reminder = entry.record.due;
            self.reminders.push(Reverse((entry.reminder, hash)));
        }
        let table = if entry.record.state.is_listed() { &mut self.listed } else { &mut self.others };
        table.insert_unique(hash, (hash, entry), |slot| slot.0);
    }
}
