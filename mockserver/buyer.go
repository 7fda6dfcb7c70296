package mockserver

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/payonce/payonce/mockserver/internal/dialect"
)

// buyerTakes is how long Explore's buyer waits after a request, unless the shop
// sends another sooner. It outlasts a late request.
const buyerTakes = 90 * time.Second

// A move is an act of the buyer in a schedule.
type move struct {
	pays  bool // or else fails a challenge
	after int  // this many requests of the checkout
}

const (
	paysPrefix  = "buyer-pays-after-"
	failsPrefix = "buyer-fails-after-"
)

func (m move) String() string {
	if m.pays {
		return paysPrefix + strconv.Itoa(m.after)
	}
	return failsPrefix + strconv.Itoa(m.after)
}

func parseMove(word string) (m move, ok bool) {
	count, pays := strings.CutPrefix(word, paysPrefix)
	if !pays {
		if count, ok = strings.CutPrefix(word, failsPrefix); !ok {
			return move{}, false
		}
	}
	after, err := strconv.Atoi(count)
	return move{pays, after}, err == nil && after >= 0
}

// InviteBuyer tells [Explore] that the checkout has handed a payment to the buyer's
// browser, as it does with a Stripe PaymentIntent that the buyer is to confirm. The
// buyer may then pay it at any point. A challenge needs no such call, and outside
// Explore it does nothing.
func (s *Server) InviteBuyer(paymentID string) {
	if s.invite != nil {
		s.invite(paymentID)
	}
}

// buyer is the part of a trial that plays the buyer.
type buyer struct {
	invited []string
	played  int // moves
	timer   *time.Timer
	// chances are the numbers of requests after which the buyer could have acted.
	chances   []int
	lastWrote bool // whether the last request was a write
}

func (tr *trial) invite(id string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.buyer.invited = append(tr.buyer.invited, id)
}

// waitingFor returns the ids of what the checkout began that wait for party. The
// caller holds tr.mu.
func (tr *trial) waitingFor(party dialect.Party) (ids []string) {
	for _, w := range tr.srv.current().waits() {
		invited := party == dialect.Buyer && w.party == dialect.InvitedBuyer && slices.Contains(tr.buyer.invited, w.ID)
		if w.request > tr.setupRequests && (w.party == party || invited) {
			ids = append(ids, w.ID)
		}
	}
	return ids
}

// letBuyerAct plays the moves that are due, on every payment that waits for the
// buyer. The caller holds tr.mu.
func (tr *trial) letBuyerAct() {
	b := &tr.buyer
	for ; b.played < len(tr.moves) && tr.moves[b.played].after <= tr.requests; b.played++ {
		waiting := tr.waitingFor(dialect.Buyer)
		if len(waiting) == 0 {
			return
		}
		verb, text := dialect.BuyerFails, "the buyer fails the challenge of "
		if tr.moves[b.played].pays {
			verb, text = dialect.BuyerPays, "the buyer pays "
		}
		for _, id := range waiting {
			if tr.srv.actOn(id, verb, "") == nil { // not every wait is a challenge
				tr.events = append(tr.events, event{time.Now(), text + id})
			}
		}
	}
}

// beforeRequest gives the buyer the last chance to act before a request arrives.
// Among the reads of a shop that polls, only the first are chances of their own. The
// caller holds tr.mu.
func (tr *trial) beforeRequest(writes bool) {
	b := &tr.buyer
	tr.letBuyerAct()
	if (writes || b.lastWrote || len(b.chances) < maxBackgroundRequests) && len(tr.waitingFor(dialect.Buyer)) > 0 {
		b.chances = append(b.chances, tr.requests)
	}
	b.lastWrote = writes
	if b.timer != nil {
		b.timer.Stop()
	}
	if b.played < len(tr.moves) {
		b.timer = time.AfterFunc(buyerTakes, func() {
			tr.mu.Lock()
			defer tr.mu.Unlock()
			if tr.armed {
				tr.letBuyerAct()
			}
		})
	}
}

// settle ends a trial: the buyer has a last chance, and the bank completes every
// debit and refund that is still running. The caller holds tr.mu.
func (tr *trial) settle() {
	tr.beforeRequest(true)
	for _, id := range tr.waitingFor(dialect.Bank) {
		if tr.srv.BankSettles(id) == nil {
			tr.events = append(tr.events, event{time.Now(), "the bank settles " + id})
		}
	}
}

// withMoves returns each schedule that adds a move to n. A buyer makes at most two:
// they pay, or they fail and then may pay.
func (n node) withMoves() (children []schedule) {
	if len(n.moves) == 2 || len(n.moves) == 1 && n.moves[0].pays {
		return nil
	}
	chances := slices.DeleteFunc(slices.Clone(n.chances), func(after int) bool { return after < max(len(n.steps), n.lastMove()) })
	if n.lasting != nil && len(chances) > 2 { // those between differ only in how often the shop has retried
		chances = []int{chances[0], chances[len(chances)-1]}
	}
	for _, after := range chances {
		for _, pays := range []bool{true, false}[:2-len(n.moves)] {
			child := n.schedule
			child.moves = append(slices.Clip(n.moves), move{pays, after})
			children = append(children, child)
		}
	}
	return children
}

// lastMove returns how many requests come before the last move, if there is one.
func (s schedule) lastMove() int {
	if len(s.moves) == 0 {
		return 0
	}
	return s.moves[len(s.moves)-1].after
}
