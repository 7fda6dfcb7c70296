// Package simulation runs shops on the journal through bad days, on virtual
// time, and judges them by the mock's ledger. It has only tests, which use only
// the public API.
//
// A world is one seed: a database, a few replicas, the providers' mocks and 100
// orders, followed for five weeks after the last fault. go test runs a few
// worlds of each scenario. To run more:
//
//	go test ./journal/internal/simulation -v -timeout 0 -cpu 1 -run 'Simulation/stripe$' -orders 1000000
//
// A failure prints the order's timeline and a command that replays its world.
// The seed fixes what the simulation chooses, and each order draws its faults
// from streams of its own. It does not fix the product's jitter or the order of
// goroutines, so a replay repeats the world until it fails.
package simulation
