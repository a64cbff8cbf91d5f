package hosts

import (
	"slices"
	"strings"
	"testing"
)

const table = `{"version": "1.0", "server_count": "2", "server_list": [
  {"server_id": "10.0.0.1", "device": [
    {"device_id": "4", "device_ip": "192.168.1.8", "rank_id": "0"},
    {"device_id": "5", "rank_id": "2"}]},
  {"server_id": "10.0.0.2", "device": [{"device_id": 0, "rank_id": 1}]}
], "status": "completed"}`

func TestParseRankTable(t *testing.T) {
	list, ranks, err := ParseRankTable(table)
	if err != nil || format(list) != "10.0.0.1 slots=2,10.0.0.2 slots=1" || !slices.Equal(ranks, []Rank{{0, 4}, {1, 0}, {0, 5}}) {
		t.Fatalf("got %v, %v, %v", list, ranks, err)
	}
}

func TestParseRankTableRefuses(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"rank_id": "2"`, `"rank_id": "0"`, "device[1]: rank_id 0 is given twice"},
		{`"rank_id": "2"`, `"rank_id": "3"`, "rank_id 2 is missing"},
		{`"rank_id": "2"`, `"rank": "2"`, "device[1] needs a rank_id"},
		{`"rank_id": "2"`, `"rank_id": "two"`, "not a number"},
		{`"device_id": "5"`, `"device_id": "4"`, "ranks 0 and 2 share device 4 of 10.0.0.1"},
		{`"10.0.0.2"`, `"-x"`, "server_list[1].server_id"},
		{`"10.0.0.2"`, `[]`, "line 5"},
		{`"0"},`, `"0"}`, "line 4: not valid JSON"},
		{`server_list`, `servers`, "no server_list"},
	} {
		_, _, err := ParseRankTable(strings.Replace(table, c.old, c.new, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: %v; want %q", c.new, err, c.want)
		}
	}
}

func FuzzParseRankTable(f *testing.F) {
	f.Add(table)
	f.Fuzz(func(t *testing.T, text string) {
		list, ranks, err := ParseRankTable(text)
		if err != nil {
			return
		}
		for _, rank := range ranks {
			list[rank.Host].Slots--
		}
		if slices.ContainsFunc(list, func(h Host) bool { return h.Slots != 0 }) {
			t.Fatalf("ranks %v do not fill the slots: %v are over", ranks, list)
		}
	})
}
