package shm

import "unsafe"

// A Sighting is what the file says of one rank, which may be stopped or dead.
// It is for messages: a rank that is running can change it while it is read.
type Sighting struct {
	Rank   int
	InLane Call // its newest call in the lane asked about; Seq is 0 if none
	Last   Call // its newest call in any lane
	Inside bool // it has not finished Last
}

// Sight looks up ranks of this node.
func (a *Arena) Sight(laneID uint64, ranks []int) []Sighting {
	seats := map[int]*seatRecord{}
	for i, records := 0, a.seatsOf(laneID); i < len(records); i++ {
		seats[int(records[i].rank.Load())-1] = &records[i]
	}
	list := make([]Sighting, len(ranks))
	for i, rank := range ranks {
		list[i].Rank = rank
		if seat := seats[rank]; seat != nil {
			list[i].InLane = seat.newest()
		}
		off := int(a.lastSeats[rank].Load())
		if b, err := a.Bytes(off, seatSize); off != 0 && err == nil {
			seat := at[seatRecord](b)
			list[i].Last = seat.newest()
			list[i].Inside = seat.ended.Load() < list[i].Last.Seq
		}
	}
	return list
}

func (s *seatRecord) newest() Call { return s.calls[s.begun.Load()%2] }

// seatsOf returns a lane's seats, or none if it cannot be found.
func (a *Arena) seatsOf(id uint64) []seatRecord {
	off, err := a.find(a.chain(id).Load(), id)
	if off == 0 || err != nil {
		return nil
	}
	header, _ := a.Bytes(off, laneHeaderSize) // find has mapped it
	n := int(at[laneHeader](header).seats)
	b, err := a.Bytes(off+laneHeaderSize, n*seatSize)
	if err != nil {
		return nil
	}
	return unsafe.Slice(at[seatRecord](b), n)
}
