//! Random histories, compared with a model that shares no logic with the stores: it calls none of
//! `Record::apply`, `Guard::passes` and `Selection::matches`.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::subject::{Checked, FUTURE, HOUR, PAST, Subject, Violation, ensure, same};
use crate::store::State::{Finished, NotDone, Parked, Pending, Running, Unknown};
use crate::store::{
    Claim, Claimed, Due, Guard, HistoryChange, Record, RecordId, Selection, State, Timestamp, Token,
    Transition, Update,
};

const STEPS: usize = 600;
const SCOPES: [&str; 3] = ["a", "b", "c"];

/// Every moment that a history sets is at least an hour from now, so the model needs no clock.
struct Model<'a> {
    subject: &'a Subject,
    random: StdRng,
    records: BTreeMap<RecordId, Record>,
}

/// After each call of a random history, the store holds and finds what a plain map would.
pub(super) async fn random_histories_agree_with_a_model(subject: &Subject) -> Result<(), Violation> {
    let mut model = Model { subject, random: StdRng::seed_from_u64(subject.seed), records: BTreeMap::new() };
    for step in 0..STEPS {
        model.step().await.map_err(|violation| Violation::new(format!("at step {step}, {violation}")))?;
    }
    Ok(())
}

impl Model<'_> {
    async fn step(&mut self) -> Checked {
        let id = self.subject.id_in(self.pick(SCOPES), self.pick(["k", "k1", "K"]));
        match self.random.random_range(0..10) {
            0..2 => self.claim(&id).await?,
            2..8 => self.update(&id).await?,
            8 => return self.find().await,
            _ => _ = self.subject.store.reap(self.pick([1, 100])).await?,
        }
        let found = self.subject.store.read(&id).await?.map(timeless);
        same("the record", found.as_ref(), self.records.get(&id))
    }

    async fn claim(&mut self, id: &RecordId) -> Checked {
        let (token, lease, head, request) = (self.token(), self.delay(), self.bytes(), self.bytes());
        let claim = Claim { id: id.clone(), token, lease, head: head.clone(), request: request.clone() };
        match (self.subject.store.claim(claim).await?, self.records.get(id)) {
            (Claimed::Held(held), Some(record)) => {
                let held = Record { request: record.request.clone(), ..timeless(held) };
                same("the record that a claim met", &held, record)
            }
            (Claimed::Won(started), None) => {
                let record = Record {
                    state: Running,
                    token,
                    revision: 0,
                    started,
                    due: started + lease,
                    wake: None,
                    head,
                    request,
                    history: Bytes::new(),
                    response: Bytes::new(),
                    now: Timestamp::EPOCH,
                };
                self.records.insert(id.clone(), record);
                Ok(())
            }
            (claimed, record) => Err(Violation::new(format!("a claim of {record:?} gave {claimed:?}"))),
        }
    }

    async fn update(&mut self, id: &RecordId) -> Checked {
        let update = self.random_update(id);
        let passes = self.records.get(id).is_some_and(|record| match update.guard {
            Guard::Token(token) => token == record.token,
            Guard::Running(token) => (token, Running) == (record.token, record.state),
            Guard::Unchanged(token, revision) => (token, revision) == (record.token, record.revision),
        });
        let before = self.subject.store.read(id).await?;
        same(&format!("the answer to {update:?}"), self.subject.store.update(update.clone()).await?, passes)?;
        let (Some(record), Some(before), true) = (self.records.get_mut(id), before, passes) else {
            return Ok(());
        };

        record.revision += 1;
        record.head = update.head.unwrap_or(before.head);
        record.request = update.request.unwrap_or(before.request);
        record.response = update.response.unwrap_or(before.response);
        record.history = match update.history {
            Some(HistoryChange::Append(more)) => before.history.into_iter().chain(more).collect(),
            Some(HistoryChange::Replace(history)) => history,
            None => before.history,
        };
        let Some(to) = update.transition else { return Ok(()) };
        if matches!((to.state, to.due), (Finished | NotDone | Unknown, Due::At(PAST))) {
            self.records.remove(id);
            return self.subject.reap_away(id).await;
        }

        // The moment of the write is the store's to choose, between the reads on either side of it.
        let after = self.subject.get(id).await?;
        let meanwhile = |moment| (before.now..=after.now).contains(&moment);
        (record.state, record.token, record.wake) = (to.state, to.token, to.wake);
        record.due = match to.due {
            Due::At(moment) => moment,
            Due::In(delay) => {
                ensure(meanwhile(after.due - delay), "a delay does not count from the moment of the write")?;
                after.due
            }
        };
        if to.restart {
            ensure(meanwhile(after.started), "a restart did not move the start to the moment of the write")?;
            record.started = after.started;
        }
        Ok(())
    }

    async fn find(&mut self) -> Checked {
        let namespace = self.subject.namespace;
        let (state, scope) = (self.pick([Running, Pending, Parked, Unknown]), self.pick(SCOPES));
        let (prefix, limit) = (namespace.scope_prefix(scope), self.pick([1, 2, 50]));
        let having = |test: &dyn Fn(&RecordId, &Record) -> bool| -> Vec<_> {
            self.records.iter().filter(|(id, record)| test(id, record)).map(|(id, _)| id.clone()).collect()
        };
        let cases = [
            (Selection::Prefix(prefix.clone()), having(&|id, _| id.scope_prefix() == prefix)),
            (Selection::State(namespace, state), having(&|_, it| it.state == state)),
            (Selection::Due(namespace, state), having(&|_, it| (it.state, it.due) == (state, PAST))),
            (Selection::Awake(namespace, HOUR), having(&|_, it| it.wake == Some(PAST))),
            (Selection::Awake(namespace, HOUR * 24 * 365 * 200), Vec::new()),
        ];
        for (selection, ids) in cases {
            self.subject.finds(selection, limit, ids).await?;
        }
        Ok(())
    }

    fn random_update(&mut self, id: &RecordId) -> Update {
        let (token, revision) = self.records.get(id).map_or((Token(0), 0), |it| (it.token, it.revision));
        let token = self.maybe(0.2, Self::token).unwrap_or(token);
        let revision = revision.wrapping_add_signed(self.pick([0, 0, 0, -1, 1]));
        let change =
            |model: &mut Self| model.pick([HistoryChange::Append, HistoryChange::Replace])(model.bytes());
        Update {
            id: id.clone(),
            guard: self.pick([Guard::Token(token), Guard::Running(token), Guard::Unchanged(token, revision)]),
            transition: self.maybe(0.7, Self::transition),
            head: self.maybe(0.3, Self::bytes),
            request: self.maybe(0.3, Self::bytes),
            history: self.maybe(0.5, change),
            response: self.maybe(0.3, Self::bytes),
        }
    }

    fn transition(&mut self) -> Transition {
        let (state, delay) = (self.pick(State::ALL), self.delay());
        Transition {
            state,
            token: self.token(),
            due: self.pick([Due::In(delay), Due::At(PAST), Due::At(FUTURE), Due::At(Timestamp::NEVER)]),
            wake: self.pick([None, Some(PAST), Some(PAST), Some(FUTURE)]).filter(|_| state == Pending),
            restart: self.random.random_bool(0.3),
        }
    }

    fn token(&mut self) -> Token {
        Token(self.pick([0, 1, 1 << 63, u64::MAX - 1, u64::MAX]))
    }

    fn delay(&mut self) -> Duration {
        HOUR + Duration::from_micros(self.random.random_range(0..1 << 40))
    }

    fn bytes(&mut self) -> Bytes {
        (0..self.pick([0, 1, 9])).map(|_| self.random.random::<u8>()).collect()
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.random_range(0..N)]
    }

    fn maybe<T>(&mut self, chance: f64, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.random.random_bool(chance).then(|| make(self))
    }
}

fn timeless(record: Record) -> Record {
    Record { now: Timestamp::EPOCH, ..record }
}
