package mpi

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// PMI-1 is lines of key=value words. These are the longest that clients are told they may send.
const (
	maxName, maxKey, maxValue = 256, 64, 4096
	maxLine                   = maxName + maxKey + maxValue + 64
)

// ServePMI answers a rank on the socket that it inherits, until that closes.
func (w *World) ServePMI(rank int, conn io.ReadWriteCloser) {
	defer conn.Close()
	defer context.AfterFunc(w.ctx, func() { _ = conn.Close() })()
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if reply := w.answerPMI(rank, parsePMI(lines.Text())); reply != "" {
			_, _ = io.WriteString(conn, "cmd="+reply+"\n")
		}
	}
}

// parsePMI reads a line. A value or a message runs to its end, spaces and all.
func parsePMI(line string) map[string]string {
	words := map[string]string{}
	for line != "" {
		word, rest, _ := strings.Cut(line, " ")
		if strings.HasPrefix(word, "value=") || strings.HasPrefix(word, "message=") {
			word, rest = line, ""
		}
		key, value, _ := strings.Cut(word, "=")
		words[key], line = value, rest
	}
	return words
}

func (w *World) answerPMI(rank int, words map[string]string) (reply string) {
	switch command := words["cmd"]; command {
	case "init":
		if words["pmi_version"] != "1" || !w.open(rank) {
			return "response_to_init pmi_version=1 pmi_subversion=1 rc=-1"
		}
		w.topologyFile(rank) // while the others are still starting
		// On one host MPICH waits in shared memory, where a rank that never comes would go unnoticed.
		if w.fence(rank, nil) {
			return "response_to_init pmi_version=1 pmi_subversion=1 rc=0"
		}
	case "get_maxes":
		return fmt.Sprintf("maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", maxName, maxKey, maxValue)
	case "get_appnum":
		return fmt.Sprint("appnum rc=0 appnum=", w.Program.CommandOf(rank))
	case "get_universe_size":
		return fmt.Sprint("universe_size rc=0 size=", len(w.Plan.Instances))
	case "get_my_kvsname":
		return "my_kvsname rc=0 kvsname=" + w.kvsName()
	case "put":
		if w.put(rank, "pmi "+words["key"], []byte(words["value"]), true) != nil {
			return "put_result rc=-1 msg=too_many_values"
		}
		return "put_result rc=0"
	case "get":
		if words["key"] == "PMI_process_mapping" {
			return "get_result rc=0 value=" + processMapping(w.nodes)
		}
		if words["key"] == "PMI_hwloc_xmlfile" && w.topologyFile(rank) != "" {
			return "get_result rc=0 value=" + w.topologyFile(rank)
		}
		if value, found := w.get("pmi "+words["key"], false); found {
			return "get_result rc=0 value=" + string(value)
		}
		return "get_result rc=-1 msg=key_not_found"
	case "barrier_in":
		if w.fence(rank, nil) {
			return "barrier_out rc=0"
		}
	case "finalize":
		w.setOpen(rank, false)
		return "finalize_ack rc=0"
	case "abort":
		code, _ := strconv.Atoi(cmp.Or(words["exitcode"], "1"))
		w.abort(rank, code)
	case "publish_name", "unpublish_name", "lookup_name":
		w.Notice(rank, nameService)
		return strings.TrimSuffix(command, "name") + "result rc=-1 msg=not_supported"
	case "": // a spawn has a line for each field
		if _, last := words["endcmd"]; last {
			w.Notice(rank, spawning)
			return "spawn_result rc=-1 msg=not_supported"
		}
	default:
		return "error rc=-1 msg=not_supported"
	}
	return ""
}

// processMapping says which ranks share a host, as runs of (first host, hosts, ranks on each).
// The runs repeat for as long as there are ranks. If they do not fit a value, it is empty.
func processMapping(p plan.Plan) string {
	var runs [][3]int
	ranks := p.Instances
	cyclic := !slices.ContainsFunc(ranks, func(in plan.Instance) bool { return in.HostIndex != in.Index%len(p.Hosts) })
	if cyclic && len(p.Hosts) > 1 {
		ranks = ranks[:len(p.Hosts)]
	}
	for len(ranks) > 0 {
		host, n := ranks[0].HostIndex, 1
		for n < len(ranks) && ranks[n].HostIndex == host {
			n++
		}
		if last := len(runs) - 1; last >= 0 && runs[last][0]+runs[last][1] == host && runs[last][2] == n {
			runs[last][1]++
		} else {
			runs = append(runs, [3]int{host, 1, n})
		}
		ranks = ranks[n:]
	}
	text := "(vector"
	for _, run := range runs {
		text += fmt.Sprintf(",(%d,%d,%d)", run[0], run[1], run[2])
	}
	if len(text) >= maxValue {
		return ""
	}
	return text + ")"
}
