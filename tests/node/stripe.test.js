// Charges through the API at the given URL, then reuses the SDK's own key for another amount.
import Stripe from "stripe";

const { hostname, port } = new URL(process.argv[2]);
const stripe = new Stripe("acct_1", { host: hostname, port, protocol: "http", telemetry: false });

const { id, lastResponse } = await stripe.charges.create({ amount: 500, currency: "usd" });
const refusal = await stripe.charges
  .create({ amount: 501, currency: "usd" }, { idempotencyKey: lastResponse.idempotencyKey })
  .catch((error) => [error.statusCode, error.code]);

console.log(JSON.stringify({ id, replayed: lastResponse.headers["idempotent-replayed"], refusal }));
