"""The physics: a pump raises the pressure, a solenoid vents it, and a PID loop drives one of them."""

from dataclasses import dataclass

OFF, MANUAL, AUTOMATIC = range(3)
BY_PUMP, BY_SOLENOID = range(2)
SENSOR_STEP_PSI = 1 / 64
PUMP_PSI_PER_S = 0.5
VENT_PER_S, LEAK_PER_S = 0.05, 0.008


@dataclass(frozen=True)
class Settings:
    """What the master writes, in the order of the registers."""

    scheme: int = BY_PUMP
    mode: int = AUTOMATIC
    pump: int = 0
    solenoid: int = 0
    setpoint_psi: float = 12.0
    gain: float = 110.0
    reset_rate: float = 0.3
    rate: float = 0.0
    deadband_psi: float = 0.5
    cycle_time_s: float = 1.0


@dataclass
class Pipeline:
    settings: Settings
    pressure_psi: float = 0.0
    _integral: float = 0.0
    _last_error_psi: float = 0.0

    def run(self, duration_s: float) -> None:
        pump, vent = self._actuators(duration_s)
        change = PUMP_PSI_PER_S * pump - (VENT_PER_S * vent + LEAK_PER_S) * self.pressure_psi
        self.pressure_psi = max(0.0, self.pressure_psi + change * duration_s)

    def reading_psi(self, noise_steps: float) -> float:
        return max(0, round(self.pressure_psi / SENSOR_STEP_PSI + noise_steps)) * SENSOR_STEP_PSI

    def _actuators(self, duration_s: float) -> tuple[float, float]:
        """The share of the time that the pump runs, and that the solenoid is open."""
        settings = self.settings
        if settings.mode != AUTOMATIC:
            return (settings.pump, settings.solenoid) if settings.mode == MANUAL else (0, 0)
        error_psi = settings.setpoint_psi - self.pressure_psi
        error_psi *= abs(error_psi) > settings.deadband_psi / 2
        cycles = duration_s / settings.cycle_time_s
        self._integral = min(1.0, max(0.0, self._integral + 0.02 * settings.reset_rate * error_psi * cycles))
        slope, self._last_error_psi = (error_psi - self._last_error_psi) / duration_s, error_psi
        demand = min(1.0, max(0.0, settings.gain / 500 * (error_psi + settings.rate * slope) + self._integral))
        return (demand, 0) if settings.scheme == BY_PUMP else (1, 1 - demand)
