package hosts

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Rank is one entry of a rank table: where the instance of that index runs.
type Rank struct {
	// Host indexes the table's hosts.
	Host int
	// Device is the accelerator's number on that host.
	Device int
}

// rankTable is the part of Ascend's file that places ranks. Its numbers are
// strings, which json.Number takes as well as bare ones.
type rankTable struct {
	Servers []struct {
		ID      string `json:"server_id"`
		Devices []struct {
			Device json.Number `json:"device_id"`
			Rank   json.Number `json:"rank_id"`
		} `json:"device"`
	} `json:"server_list"`
}

// ParseRankTable reads an Ascend rank table. It returns the hosts, each with a
// slot for every device, and the ranks in order.
func ParseRankTable(text string) ([]Host, []Rank, error) {
	var table rankTable
	if err := json.Unmarshal([]byte(text), &table); err != nil {
		return nil, nil, jsonError(text, err)
	}
	var all set
	byIndex := map[int]Rank{}
	for s, server := range table.Servers {
		name, err := checkName(strings.TrimSpace(server.ID))
		if err != nil {
			return nil, nil, fmt.Errorf("server_list[%d].server_id: %w", s, err)
		}
		if len(server.Devices) == 0 {
			return nil, nil, fmt.Errorf("server_list[%d] (%s) has no device", s, name)
		}
		if err := all.add(Host{Name: name, Slots: len(server.Devices)}); err != nil {
			return nil, nil, err
		}
		for d, entry := range server.Devices {
			index, errIndex := strconv.ParseUint(entry.Rank.String(), 10, 31)
			device, errDevice := strconv.ParseUint(entry.Device.String(), 10, 31)
			if errIndex != nil || errDevice != nil {
				return nil, nil, fmt.Errorf("server_list[%d].device[%d] needs a rank_id and a device_id, whole numbers from 0", s, d)
			}
			if _, taken := byIndex[int(index)]; taken {
				return nil, nil, fmt.Errorf("server_list[%d].device[%d]: rank_id %d is given twice", s, d, index)
			}
			byIndex[int(index)] = Rank{Host: all.index[strings.ToLower(name)], Device: int(device)}
		}
	}
	ranks, err := inOrder(byIndex, all.hosts)
	return all.hosts, ranks, err
}

func inOrder(byIndex map[int]Rank, hosts []Host) ([]Rank, error) {
	if len(byIndex) == 0 {
		return nil, errors.New("it has no server_list, or an empty one")
	}
	ranks := make([]Rank, len(byIndex))
	used := map[Rank]int{}
	for i := range ranks {
		rank, found := byIndex[i]
		if !found {
			return nil, fmt.Errorf("rank_id %d is missing: %d devices need the ranks 0 to %d", i, len(ranks), len(ranks)-1)
		}
		if other, taken := used[rank]; taken {
			return nil, fmt.Errorf("ranks %d and %d share device %d of %s", other, i, rank.Device, hosts[rank.Host].Name)
		}
		ranks[i], used[rank] = rank, i
	}
	return ranks, nil
}

// jsonError gives the line of a decoding error, and leaves Go's type names out.
func jsonError(text string, err error) error {
	line := func(offset int64) int { return 1 + strings.Count(text[:min(int(offset), len(text))], "\n") }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: not valid JSON: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: a rank table has no place for this %s", line(wrong.Offset), wrong.Value)
	}
	return fmt.Errorf("a rank_id or device_id is not a number: %w", err)
}
