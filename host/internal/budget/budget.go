// Package budget counts the memory that the host keeps between passes, and says who may have more. It calls no other
// package of the host, and holds no lock.
package budget

import (
	"math"
	"sync/atomic"
)

// Floor is how much required memory an account may have whatever the others hold, so that small ones always go on.
const Floor = 1 << 20

// Budget has two halves, so that what the host could do without never crowds out what it needs. A nil one has no bound.
type Budget struct {
	required, optional half
}

type half struct {
	size, floor int64
	used        atomic.Int64
}

// New returns a budget of a number of bytes.
func New(total int64) *Budget {
	return &Budget{required: half{size: total / 2, floor: Floor}, optional: half{size: total / 2}}
}

// Total is the size of the budget.
func (b *Budget) Total() int64 { return b.required.size + b.optional.size }

// Used is what all accounts hold.
func (b *Budget) Used() int64 { return b.required.used.Load() + b.optional.used.Load() }

// Required opens an account for memory that its holder fails without.
func (b *Budget) Required() *Account {
	if b == nil {
		return &Account{}
	}
	return &Account{half: &b.required}
}

// Optional opens an account for memory that only makes its holder faster.
func (b *Budget) Optional() *Account {
	if b == nil {
		return &Account{}
	}
	return &Account{half: &b.optional}
}

// Account is one holder's share of a half. It is safe for concurrent use.
type Account struct {
	half *half
	held atomic.Int64
}

// Add notes bytes that were taken, or with a negative number given back.
func (a *Account) Add(bytes int64) {
	a.held.Add(bytes)
	if a.half != nil {
		a.half.used.Add(bytes)
	}
}

// Take adds the bytes if there is room for them.
func (a *Account) Take(bytes int64) bool {
	if bytes > a.Room() {
		return false
	}
	a.Add(bytes)
	return true
}

// Share is the most that the account may hold now: half of what the others have left. So n greedy accounts leave room
// for one more.
func (a *Account) Share() int64 {
	if a.half == nil {
		return math.MaxInt64
	}
	others := a.half.used.Load() - a.held.Load()
	return max((a.half.size-others)/2, a.half.floor)
}

// Ceiling is as far as a holder that was once within its share may grow, so that later ones do not put it over.
func (a *Account) Ceiling() int64 {
	if a.half == nil {
		return math.MaxInt64
	}
	others := a.half.used.Load() - a.held.Load()
	return max(min(a.half.size/2, a.half.size-others), a.half.floor)
}

// Held is what the account has taken.
func (a *Account) Held() int64 { return a.held.Load() }

// Room is how much more the account may take. It is negative if the account holds too much.
func (a *Account) Room() int64 { return a.Share() - a.held.Load() }

// Replacement counts what is to take the place of all that an account holds. It belongs to one goroutine.
type Replacement struct {
	account *Account
	// covered is how much more the old contents make up for, and added what has gone beyond them.
	covered, added int64
}

// Replacement begins one. End it once the account has the new contents, or will not get them.
func (a *Account) Replacement() *Replacement { return &Replacement{account: a, covered: a.Held()} }

// Fits reports whether there is room for more.
func (r *Replacement) Fits(bytes int64) bool {
	return bytes <= r.covered || bytes-r.covered <= r.account.Room()
}

// Add notes more.
func (r *Replacement) Add(bytes int64) {
	beyond := max(bytes-r.covered, 0)
	r.covered -= bytes - beyond
	r.added += beyond
	r.account.Add(beyond)
}

// End gives back what was added.
func (r *Replacement) End() { r.account.Add(-r.added) }
