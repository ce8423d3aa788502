//! One primary, with group commit: calls that arrive during a round trip share the next one, and its fsync.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use onceward_storage::queue::{Queue, Size};
use redis::ConnectionInfo;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::batch::{self, Answer, Call};
use super::session::{Script, Session};
use super::{RedisOptions, RedisSetupError};
use crate::store::StoreError;
use crate::store::spread::Server;

const LANES: usize = 2;
/// A script hands the index up to six values for each call, and Lua passes at most 8,000.
const BATCH: Size = Size { items: 512, bytes: 4 << 20 };
/// New keys are refused once this much is waiting. Everything else finishes work that was let in, and gets more room.
const ROOM_FOR_CLAIMS: Size = Size { items: 4096, bytes: 64 << 20 };
const ROOM: Size = Size { items: 65_536, bytes: 256 << 20 };
/// A batch this slow may mean that the cluster has replaced the node.
const SLOW: Duration = Duration::from_secs(1);

type Job = (Call, oneshot::Sender<(Call, Answer)>);

pub(super) struct Node {
    pub(super) info: ConnectionInfo,
    pub(super) server: Arc<Server>,
    queue: Arc<Queue<Job>>,
}

impl Node {
    /// `doubt` is notified when this node may no longer be the one to ask.
    pub(super) fn start(info: ConnectionInfo, options: &RedisOptions, doubt: &Arc<Notify>) -> Arc<Self> {
        let queue = Arc::new(Queue::new(BATCH));
        for _ in 0..LANES {
            tokio::spawn(serve(queue.clone(), info.clone(), options.clone(), doubt.clone()));
        }
        Arc::new(Self { server: Server::new(info.addr().to_string()), info, queue })
    }

    /// Gives the call back with its answer, in case it has to be sent again.
    pub(super) async fn send(&self, call: Call) -> Result<(Call, Answer), StoreError> {
        let room = if call.script == Script::Claim { self.queue.shed(ROOM_FOR_CLAIMS) } else { ROOM };
        let (bytes, (reply, answer)) = (call.arguments.iter().map(Vec::len).sum(), oneshot::channel());
        self.queue.push((call, reply), bytes, room).map_err(StoreError::refused)?;
        answer.await.map_err(StoreError::unknown)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.queue.close();
    }
}

async fn serve(queue: Arc<Queue<Job>>, info: ConnectionInfo, options: RedisOptions, doubt: Arc<Notify>) {
    let mut open = None;
    while let Some(mut jobs) = queue.next_batch().await {
        let answers = {
            let mut work = pin!(async {
                let session = Session::renew(open.take(), &info, &options).await;
                // A claim whose caller has given up must not land late, if that can be helped.
                jobs.retain(|(_, reply)| !reply.is_closed());
                match session {
                    Ok(session) if jobs.is_empty() => {
                        open = Some(session);
                        Vec::new()
                    }
                    Ok(mut session) => {
                        let calls: Vec<_> = jobs.iter().map(|(call, _)| call).collect();
                        let (answers, fit) = batch::run(&mut session, &calls).await;
                        open = fit.then_some(session);
                        answers
                    }
                    Err(error) => vec![refusal(error); jobs.len()],
                }
            });
            loop {
                match timeout(SLOW, &mut work).await {
                    Ok(answers) => break answers,
                    Err(_) => doubt.notify_one(),
                }
            }
        };
        if open.is_none() || answers.iter().any(|answer| matches!(answer, Answer::Moved)) {
            doubt.notify_one();
        }
        for ((call, reply), answer) in jobs.into_iter().zip(answers) {
            let _ = reply.send((call, answer));
        }
    }
}

fn refusal(error: RedisSetupError) -> Answer {
    Answer::Failed(StoreError::refused(error))
}
