package control

import (
	"encoding/gob"

	"github.com/polaunch/polaunch/launcher/internal/folder"
)

func init() {
	for _, message := range []any{
		Boot{}, Greeting{}, Bind{}, Bound{}, Arrival{}, Verdict{},
		Attach{}, FreePort{}, Start{}, Stop{}, Signal{}, Resize{}, Input{}, Keep{}, Buddy{},
		Started{}, Exited{}, Stopped{}, Pulse{}, Output{}, From{}, To{}, Put{}, Get{},
		Hello{}, Welcome{}, Meet{}, Roster{}, Failure{}, Probe{}, Activity{}, Abort{},
		Share{}, Filled{}, Save{}, Load{},
		folder.Request{}, folder.Response{},
	} {
		gob.Register(message)
	}
}
