package shm

import "unsafe"

// A RankState is what the file says of one rank, which may be stopped or dead.
// It is for messages: a rank that is running can change it while it is read.
type RankState struct {
	Rank    int
	InGroup Call // its newest call in the segment asked about; Seq is 0 if none
	Last    Call // its newest call in any segment
	Inside  bool // it has not finished Last
}

// RankStates looks up ranks of this node.
func (a *Arena) RankStates(segmentID uint64, ranks []int) []RankState {
	endpoints := map[int]*endpointRecord{}
	for i, records := 0, a.endpointsOf(segmentID); i < len(records); i++ {
		endpoints[int(records[i].rank.Load())-1] = &records[i]
	}
	list := make([]RankState, len(ranks))
	for i, rank := range ranks {
		list[i].Rank = rank
		if endpoint := endpoints[rank]; endpoint != nil {
			list[i].InGroup = endpoint.newest()
		}
		off := int(a.lastEndpoints[rank].Load())
		if b, err := a.Bytes(off, endpointSize); off != 0 && err == nil {
			endpoint := at[endpointRecord](b)
			list[i].Last = endpoint.newest()
			list[i].Inside = endpoint.ended.Load() < list[i].Last.Seq
		}
	}
	return list
}

func (r *endpointRecord) newest() Call { return r.calls[r.begun.Load()%2] }

// endpointsOf returns a segment's endpoints, or none if it cannot be found.
func (a *Arena) endpointsOf(id uint64) []endpointRecord {
	off, err := a.find(a.chain(id).Load(), id)
	if off == 0 || err != nil {
		return nil
	}
	header, _ := a.Bytes(off, segmentHeaderSize) // find has mapped it
	n := int(at[segmentHeader](header).endpoints)
	b, err := a.Bytes(off+segmentHeaderSize, n*endpointSize)
	if err != nil {
		return nil
	}
	return unsafe.Slice(at[endpointRecord](b), n)
}
