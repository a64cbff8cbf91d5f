package control

import (
	"encoding/gob"

	"github.com/polaunch/polaunch/launcher/internal/folder"
)

func init() {
	for _, message := range []any{
		Boot{}, HostInfo{}, Bind{}, Bound{}, ListFiles{}, LeaderLost{}, Leaving{}, Superseded{}, Admitted{},
		Arrival{}, EndAgent{}, AskStatus{}, Outcome{},
		Attach{}, OpenStore{}, Start{}, Stop{}, Signal{}, Keep{}, BackupHost{},
		Started{}, Exited{}, Stopped{}, Heartbeat{}, From{}, To{}, Put{}, Get{},
		OpenStreams{}, Streams{}, Resize{}, Output{}, PeekInput{}, ConsumeInput{},
		Hello{}, Welcome{}, Roster{}, Failure{}, Probe{}, Activity{}, Abort{},
		Fence{}, Exchanged{}, Notice{}, Share{}, Filled{}, Save{}, Load{},
		folder.Request{}, folder.Response{},
	} {
		gob.Register(message)
	}
	// The names on the wire are part of [Protocol].
	gob.RegisterName("github.com/polaunch/polaunch/launcher/internal/control.Meet", Barrier{})
}
