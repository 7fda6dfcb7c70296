package idempotency

import (
	"context"
	"fmt"
	"time"
)

// A Store keeps one record for each key. Every method is atomic, safe for
// concurrent use, and returns promptly once its context ends. An expired
// record counts as absent. Package storetest checks an implementation.
type Store interface {
	// Claim gives c.Owner the lease on a record if the record is absent, if it
	// is unfinished and already c.Owner's (a renewal), or if it is Orphaned,
	// c.Resume is set and the fingerprints are equal. Otherwise it changes
	// nothing. Either way it returns the record as it then stands.
	Claim(ctx context.Context, c Claim) (Record, error)

	// Finish stores a reply, to expire after retention, if the record is absent
	// or is unfinished and c.Owner's, even with its lease run out. It reports
	// whether it did.
	Finish(ctx context.Context, c Claim, reply []byte, retention time.Duration) (bool, error)

	// Release removes a record if it is unfinished and c.Owner's, and reports
	// whether it did.
	Release(ctx context.Context, c Claim) (bool, error)

	// Get returns a record, or the zero Record if there is none.
	Get(ctx context.Context, id string) (Record, error)
}

// A Claim asks for the right to run the handler for one key.
type Claim struct {
	ID          string        // from Key.ID
	Fingerprint string        // a hash of the request, in ASCII
	Owner       string        // a random ASCII token that tells this request from others with the key
	Lease       time.Duration // from now, by the store's clock; zero orphans the record at once
	Expiry      time.Duration // from now, when the unfinished record expires; zero means never
	Resume      bool          // whether an Orphaned record may be taken over
}

// A Record is what a [Store] knows about a key.
type Record struct {
	State       State
	Fingerprint string
	Owner       string // of an unfinished record
	Resumed     bool   // whether an unfinished record has had an earlier owner
	Reply       []byte // of a Finished record; opaque, and not to be modified
}

// State is the stage that a key has reached.
type State int

// The states of a key.
const (
	Absent   State = iota // never used, freed or expired
	Running               // its owner holds the lease
	Orphaned              // the lease ran out with no reply stored
	Finished              // a reply is stored
)

// String returns the state's name in lower case.
func (s State) String() string {
	if s < Absent || s > Finished {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return [...]string{"absent", "running", "orphaned", "finished"}[s]
}

// heldBy reports whether the record is unfinished and belongs to c's owner.
func (r Record) heldBy(c Claim) bool {
	return (r.State == Running || r.State == Orphaned) && r.Owner == c.Owner
}
