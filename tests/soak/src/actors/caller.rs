//! A program that pays through the SDK, and picks up after a crash as the manual says: it resumes the journal, and
//! repeats the names that have no answer. It never repeats an operation that has no name.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use onceward_client::journal::Journal;
use onceward_client::{
    Client, Error, JournalError, MemoryJournal, RequestBuilder, Resolution, Response, Resumed, SqliteJournal,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tower::BoxError;

use super::journal::Watched;
use super::sabotage::LateJournal;
use super::workload::{CALLERS, Intent};
use super::{ATTEMPT, Part, intent_in};
use crate::Safeguard;
use crate::counter::{Counter, FINISH};
use crate::evidence::{self, Event, History, Log};

/// An operation that takes longer makes room for a new one, so that waiting out a fault does not idle the run.
const SLOW: Duration = Duration::from_millis(250);
/// How many times the concurrency may be in flight, slow ones included.
const OVERHANG: u32 = 8;
/// One operation in this many is followed by asking for an earlier answer again.
const ASK_AGAIN: u32 = 16;
const ANSWERS_KEPT: usize = 4096;

struct Caller {
    part: Part,
    client: Client,
    history: Arc<Log<History>>,
    /// The latest intents with a final answer, and their keys.
    answered: Mutex<VecDeque<(u64, String)>>,
}

pub(super) async fn run(part: Part, api: &str) -> Result<(), BoxError> {
    let history = Arc::new(Log::open(&part.folder, part.number)?);
    let (gate, progress) = (Counter::gate(&part.folder)?, Counter::progress(&part.folder, part.number)?);
    let client = client(&part, api, history.clone()).await?;
    let caller = Arc::new(Caller { part, client, history, answered: Mutex::default() });
    let Part { settings, number, .. } = &caller.part;

    let (begun, open) = caller.read_history()?;
    progress.set(begun);
    open.keys().for_each(|intent| caller.history.write(History(*intent, Event::Interrupted)));
    caller.recover(open).await?;

    let most = settings.concurrency * OVERHANG;
    let [fresh, in_flight] =
        [settings.concurrency, most].map(|permits| Arc::new(Semaphore::new(permits as usize)));
    for intent in (number + begun * CALLERS..settings.operations).step_by(CALLERS as usize) {
        let (in_flight, fresh) =
            (in_flight.clone().acquire_owned().await?, fresh.clone().acquire_owned().await?);
        reach(&gate, intent + 1).await;
        let (caller, intent) = (caller.clone(), Intent::new(settings.seed, intent));
        let Intent { number, route, amount, named } = intent;
        caller.history.write(History(number, Event::Begun { route, amount, named }));
        progress.set(number / CALLERS + 1);
        let mut task = tokio::spawn(async move {
            caller.pay(&intent).await;
            if fastrand::u32(..ASK_AGAIN) == 0 {
                caller.ask_again().await;
            }
            drop(in_flight);
        });
        tokio::spawn(async move { (timeout(SLOW, &mut task).await.is_ok(), drop(fresh)) });
    }

    reach(&gate, FINISH).await;
    drop(in_flight.acquire_many(most).await?);
    while caller.recover(caller.read_history()?.1).await? > 0 {
        sleep(SLOW).await;
    }
    Ok(())
}

async fn reach(gate: &Counter, number: u64) {
    while gate.get() < number {
        sleep(Duration::from_millis(10)).await;
    }
}

async fn client(part: &Part, api: &str, history: Arc<Log<History>>) -> Result<Client, BoxError> {
    let file = SqliteJournal::open(part.folder.join(format!("journal-{}.db", part.number))).await?;
    let journal: Arc<dyn Journal> = match part.settings.without {
        Some(Safeguard::EarlyJournalWrite) => {
            Arc::new(LateJournal { unfinished: MemoryJournal::new(), closed: file })
        }
        _ => Arc::new(file),
    };
    // The intents of the unnamed entries that this life has sent.
    let unnamed = Arc::new(Mutex::new(HashMap::<String, u64>::new()));
    let leaving = {
        let (unnamed, history) = (unnamed.clone(), history.clone());
        move |id: &str| {
            if let Some(intent) = id.rsplit(':').next().and_then(|key| unnamed.lock().remove(key)) {
                history.write(History(intent, Event::Closing));
            }
        }
    };
    let seed = part.settings.seed;
    let builder = Client::builder(api, Watched { journal, leaving }).sign(move |attempt| {
        let intent = intent_in(attempt.url().path());
        let key = attempt.headers()["idempotency-key"].to_str()?.trim_matches('"').to_owned();
        if !Intent::new(seed, intent).named {
            unnamed.lock().insert(key.clone(), intent);
        }
        let is_retry = attempt.headers().contains_key("idempotency-age");
        history.write(History(intent, Event::Sent { key, is_retry }));
        attempt.header(ATTEMPT, fastrand::u64(..).to_string())
    });
    // Few attempts and a short deadline, so that calls also end not done and unknown.
    Ok(builder
        .bearer_auth(format!("account-{}", part.number))
        .http(|http| http.no_proxy())
        .attempts(3)
        .backoff(Duration::from_millis(20), Duration::from_millis(200))
        .attempt_timeout(Duration::from_secs(2))
        .deadline(Duration::from_secs(4))
        .build()?)
}

impl Caller {
    /// How many intents have been begun, and which of them have no answer, with whether each is named.
    fn read_history(&self) -> std::io::Result<(u64, BTreeMap<u64, bool>)> {
        let (mut begun, mut open) = (0, BTreeMap::new());
        evidence::read(&self.part.folder, self.part.number, |History(intent, event)| match event {
            Event::Begun { named, .. } => {
                begun += 1;
                open.insert(intent, named);
            }
            Event::Final { .. } | Event::NotDone | Event::Parked | Event::Error(_) => {
                open.remove(&intent);
                self.remember(intent, &event);
            }
            Event::Sent { .. } | Event::Closing | Event::Interrupted | Event::Unknown => {}
        })?;
        Ok((begun, open))
    }

    /// Resumes the journal while it repeats the open names, so that the two race. Says how many calls it made.
    async fn recover(&self, open: BTreeMap<u64, bool>) -> Result<usize, BoxError> {
        let at_once = (self.part.settings.concurrency * OVERHANG) as usize;
        let names = stream::iter(open.into_iter().filter(|(_, named)| *named)).map(async |(intent, _)| {
            self.pay(&Intent::new(self.part.settings.seed, intent)).await;
        });
        let entries = self.client.resume(at_once).map(async |resumed| {
            let Resumed { entry, result, .. } = resumed.expect("the journal can be read");
            self.conclude(intent_in(entry.url.path()), result).await;
        });
        let (names, entries) =
            tokio::join!(names.buffer_unordered(at_once).count(), entries.buffer_unordered(at_once).count());
        Ok(names + entries)
    }

    fn request(&self, intent: &Intent) -> RequestBuilder {
        self.client.post(intent.path()).json(&intent.amount)
    }

    async fn pay(&self, intent: &Intent) {
        loop {
            let request = self.request(intent);
            let request = if intent.named { request.operation(intent.number) } else { request };
            match request.send().await {
                // The disk is too slow, and nothing was sent.
                Err(Error::Journal(JournalError::Locked(_))) => {}
                result => return self.conclude(intent.number, result).await,
            }
        }
    }

    /// Asks the journal by name, or a server by key.
    async fn ask_again(&self) {
        let Some((number, key)) = fastrand::choice(self.answered.lock().iter()).cloned() else { return };
        let intent = Intent::new(self.part.settings.seed, number);
        if intent.named {
            return self.pay(&intent).await;
        }
        match self.request(&intent).key(key).send().await {
            // Under a key that the journal has forgotten, this speaks only of the later call.
            Err(Error::NotDone(_)) => {}
            result => self.conclude(number, result).await,
        }
    }

    async fn conclude(&self, intent: u64, result: Result<Response, Error>) {
        let is_parked =
            |it: &Response| it.headers().get("idempotency-outcome").is_some_and(|it| it == "unknown");
        let event = match &result {
            // The journal gives back the response with which a parked name was closed by hand, below.
            Ok(response) if response.is_from_journal() && is_parked(response) => Event::Parked,
            Ok(response) => Event::Final {
                key: response.key().expect("a write has a key").to_string(),
                status: response.status().as_u16(),
                body: response.text().into_owned(),
            },
            Err(Error::NotDone(_)) => Event::NotDone,
            Err(Error::Unknown(failure)) if failure.last_response().is_some_and(is_parked) => Event::Parked,
            Err(Error::Unknown(_) | Error::Journal(JournalError::Locked(_))) => Event::Unknown,
            Err(error) => Event::Error(format!("{error:?}")),
        };
        self.remember(intent, &event);
        self.history.write(History(intent, event));
        if let Err(Error::Unknown(failure)) = &result
            && let Some(response) = failure.last_response().filter(|response| is_parked(response))
        {
            // If this fails, the entry stays, and the next `resume` comes back here.
            _ = self.client.resolve(failure.id(), Resolution::Done(response.clone())).await;
        }
    }

    fn remember(&self, intent: u64, event: &Event) {
        if let Event::Final { key, .. } = event {
            let mut answered = self.answered.lock();
            answered.truncate(ANSWERS_KEPT - 1);
            answered.push_front((intent, key.clone()));
        }
    }
}
