package collective

const childVariable = "POLAUNCH_TEST_MEMBER"

func runChild(string) int { return 0 }
