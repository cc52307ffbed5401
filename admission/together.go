package admission

import (
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Booking is the reservations that several requests take, and move, on one host.
type Booking struct {
	Host         api.HostID
	Placed       []int // which of the requests
	Reservations map[api.JobID]api.Reservation
}

// FitsAll finds room for all the requests, in order, or returns the index of the first that
// finds none. It leaves the fleet as it was.
func (f *Fleet) FitsAll(now time.Time, requests []Request) (bookings []Booking, fitted int) {
	var before []Host
	defer func() {
		for _, h := range before {
			f.Set(now, h)
		}
	}()
	booked := map[api.HostID]int{}
	for i, r := range requests {
		plan, fits := f.Fits(now, r)
		if !fits {
			return nil, i
		}
		n, again := booked[plan.Host]
		if again {
			bookings[n].Placed = append(bookings[n].Placed, i)
			maps.Copy(bookings[n].Reservations, plan.Reservations)
		} else {
			booked[plan.Host], bookings = len(bookings), append(bookings, Booking{plan.Host, []int{i}, plan.Reservations})
		}
		if i == len(requests)-1 {
			break
		}
		h := f.members[plan.Host].Host
		if !again {
			before = append(before, h)
		}
		f.Set(now, h.with(r, plan.Reservations))
	}
	return bookings, len(requests)
}

// with returns h once a plan for r has been carried out.
func (h Host) with(r Request, reservations map[api.JobID]api.Reservation) Host {
	h.Promises = append(slices.Clip(h.Promises), Promise{Request: r})
	for i := range h.Promises {
		if moved, is := reservations[h.Promises[i].Job]; is {
			h.Promises[i].Reservation = moved
		}
	}
	return h
}
