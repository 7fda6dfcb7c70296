// Package simulation runs shops on the journal through bad days, on virtual
// time, and judges them by the mock's ledger and by the table that OnSettled
// writes. It has only tests, which use only the public API.
//
// A world is one seed: a database, up to three replicas, the providers' mocks
// and 100 orders, followed for 36 days after the last fault. go test runs one
// world of each scenario. To run more, and see how often each event happened:
//
//	go test ./journal/internal/simulation -v -timeout 0 -cpu 1 -run 'Simulation/stripe$' -orders 1000000
//
// A scenario uses one core. To use more, give each process its own range with -seed.
//
// A failure prints the order's timeline and a command that replays its world.
// The seed fixes what the simulation chooses, and each order draws its faults
// from streams of its own. It does not fix the product's jitter or the order of
// goroutines, so a replay repeats the world until that order fails.
//
// The judge excuses nothing. These things do not happen in a world:
//
//   - A request that cannot be blocked is more than 55 minutes late. The journal
//     takes one for lost after an hour.
//   - A provider completes a payment after it has been cancelled, or a bank takes back a deposit.
//   - A new API key is replaced in turn before five more charges were made. If it
//     never reached the provider, its attempts wait for a person.
//   - Replicas' clocks differ, or the database is other than SQLite.
package simulation
