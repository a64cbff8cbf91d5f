package kernel

func vecAdd(Set, []float32, []float32, []float32) int                              { return 0 }
func vecSub(Set, []float32, []float32, []float32) int                              { return 0 }
func vecMul(Set, []float32, []float32, []float32) int                              { return 0 }
func vecDiv(Set, []float32, []float32, []float32) int                              { return 0 }
func vecMin(Set, []float32, []float32, []float32) int                              { return 0 }
func vecMax(Set, []float32, []float32, []float32) int                              { return 0 }
func vecReLUGrad(Set, []float32, []float32, []float32) int                         { return 0 }
func vecSigmoidGrad(Set, []float32, []float32, []float32) int                      { return 0 }
func vecTanhGrad(Set, []float32, []float32, []float32) int                         { return 0 }
func vecGELUGrad(Set, []float32, []float32, []float32) int                         { return 0 }
func vecSqrt(Set, []float32, []float32) int                                        { return 0 }
func vecReLU(Set, []float32, []float32) int                                        { return 0 }
func vecExp(Set, []float32, []float32) int                                         { return 0 }
func vecSigmoid(Set, []float32, []float32) int                                     { return 0 }
func vecTanh(Set, []float32, []float32) int                                        { return 0 }
func vecGELU(Set, []float32, []float32) int                                        { return 0 }
func vecScale(Set, []float32, []float32, float32) int                              { return 0 }
func vecShift(Set, []float32, []float32, float32) int                              { return 0 }
func vecDivScalar(Set, []float32, []float32, float32) int                          { return 0 }
func vecAddScaled(Set, []float32, []float32, []float32, float32) int               { return 0 }
func vecSum(Set, []float32) (int, float32)                                         { return 0, 0 }
func vecGreatest(Set, []float32) (int, float32)                                    { return 0, 0 }
func vecMaxAbs(Set, []float32) (int, float32)                                      { return 0, 0 }
func vecDot(Set, []float32, []float32) (int, float32)                              { return 0, 0 }
func vecNoise(Set, []float32, uint32, uint32) int                                  { return 0 }
func vecDropout(Set, []float32, []float32, []float32, float32, float32) int        { return 0 }
func vecWidenFloat16(Set, []float32, []uint16) int                                 { return 0 }
func vecPackFloat16(Set, []uint16, []float32) int                                  { return 0 }
func vecNearestFloat16(Set, []float32, []float32, float32, float32) (int, float32) { return 0, 0 }
func vecStochasticFloat16(Set, []float32, []float32, []float32, float32, float32) (int, float32) {
	return 0, 0
}
func vecWidenBFloat16(Set, []float32, []uint16) int                                 { return 0 }
func vecPackBFloat16(Set, []uint16, []float32) int                                  { return 0 }
func vecNearestBFloat16(Set, []float32, []float32, float32, float32) (int, float32) { return 0, 0 }
func vecStochasticBFloat16(Set, []float32, []float32, []float32, float32, float32) (int, float32) {
	return 0, 0
}
func vecPlainSGD(Set, []float32, []float32, float32, float32, float32) int { return 0 }
func vecSGD(Set, []float32, []float32, []float32, *SGD) int                { return 0 }
func vecAdam(Set, []float32, []float32, []float32, []float32, *Adam) int   { return 0 }
func vecAdamDirection(Set, []float32, []float32, []float32, []float32, []float32, *Adam) int {
	return 0
}
func vecRMSProp(Set, []float32, []float32, []float32, []float32, []float32, *RMSProp, float32) int {
	return 0
}
func vecExpSum(Set, []float32, []float32, float32, float32) (int, float32)               { return 0, 0 }
func vecSoftmaxGrad(Set, []float32, []float32, []float32, float32, float32) int          { return 0 }
func vecDeviations(Set, []float32, float32) (int, float32)                               { return 0, 0 }
func vecLayerNorm(Set, []float32, []float32, []float32, []float32, float32, float32) int { return 0 }
func vecLayerNormTilt(Set, []float32, []float32, []float32, float32) (int, float32)      { return 0, 0 }
func vecLayerNormGrad(Set, []float32, []float32, []float32, []float32, float32, float32, float32, float32) int {
	return 0
}
func vecLayerNormGainGrad(Set, []float32, []float32, []float32, float32, float32) int { return 0 }
