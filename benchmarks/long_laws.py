"""Laws of about 15 to 35 nodes from many fields. `LONG_UNSEEN` has had no part in development."""


def _laws(text):
    """Each line is: name | formula | variable low high, …"""
    rows = ([cell.strip() for cell in line.split("|")] for line in text.strip().splitlines())
    return {
        name: (formula, {each: (float(low), float(high)) for each, low, high in map(str.split, box.split(","))})
        for name, formula, box in rows
    }


_ALL = _laws("""
peng_robinson | 0.083*T/(V - 0.027) - 3.9/(V**2 + 0.054*V - 0.00073) | T 320 600, V 0.1 1
berthelot | 0.083*T/(V - 0.043) - 1100/(T*V**2) | T 320 600, V 0.15 1
dieterici | 0.083*T/(V - 0.046)*exp(-56/(T*V)) | T 320 600, V 0.1 1
virial | 0.083*T/V*(1 + (0.05 - 52/T)/V + 0.004/V**2) | T 300 600, V 0.2 2
haaland | 1/(1.8*log10((e/3.7)**1.11 + 6.9/Re))**2 | e 0.0002 0.04, Re 5000 200000
swamee_jain | 0.25/log10(e/3.7 + 5.74/Re**0.9)**2 | e 0.0002 0.04, Re 5000 200000
ergun | 150*u*(1 - e)**2/(d**2*e**3) + 1.75*u**2*(1 - e)/(d*e**3) | u 5 60, e 0.3 0.6, d 0.5 3
whitaker | 2 + (0.4*sqrt(Re) + 0.06*Re**0.667)*Pr**0.4*m**0.25 | Re 10 5000, Pr 0.7 50, m 1 3
churchill_chu | (0.825 + 0.387*Ra**0.167/(1 + 0.671/Pr**0.5625)**0.296)**2 | Ra 1000 100000, Pr 0.2 20
hausen | 3.66 + 0.0668*Re*Pr/L/(1 + 0.04*(Re*Pr/L)**0.667) | Re 100 2000, Pr 0.7 10, L 10 200
counterflow | (1 - exp(-N*(1 - C)))/(1 - C*exp(-N*(1 - C))) | N 0.2 5, C 0.1 0.9
crossflow | 1 - exp(N**0.22/C*(exp(-C*N**0.78) - 1)) | N 0.2 5, C 0.1 0.9
fin | sqrt(h*k)*T*tanh(1.7*L*sqrt(h/k)) | h 1 5, k 1 5, T 1 5, L 0.2 2
sutherland_knudsen | 1.46*T**1.5/(T + 110.4)/(1 + 2.51*K) | T 200 900, K 0.01 2
cunningham | d**2/m*(1 + L/d*(2.51 + 0.8*exp(-0.55*d/L))) | d 0.1 3, m 1 3, L 0.3 1
cross_arrhenius | (0.2 + 5.3/(1 + 0.8*g**0.74))*exp(900/T - 3) | g 0.05 30, T 280 380
herschel_bulkley | 2.4*(1 - exp(-3.1*g)) + 0.7*c**1.8*g**0.55 | g 0.02 10, c 0.5 3
ramberg_osgood | s/(210 - 0.06*T) + 0.002*(s/(2.5 - 0.002*T))**5.3 | s 0.2 3, T 20 400
mooney_rivlin | 2*(0.31 + 0.12/L)*(L - 1/L**2)*(1 + 0.004*T) | L 1.05 4, T 0 80
voce_rate | (420 - 190*exp(-11*e))*(1 + (r/40)**0.2) | e 0 0.4, r 0.1 500
forman | 0.04*K**2.9/((1 - R)*6.3 - K) | K 0.5 3, R 0 0.45
garofalo | 3.2*sinh(0.7*s)**4.1*exp(5 - 4200/T) | s 0.3 3, T 700 1000
pseudo_voigt | 2.1*(e/(1 + 3.4*(x - 1.3)**2) + (1 - e)*exp(-2.36*(x - 1.3)**2)) | x -2 5, e 0.1 0.9
breit_wigner | 3.3*g**2/((E**2 - M**2)**2 + M**2*g**2) | E 1 3, M 1.5 2.5, g 0.5 1.5
cole_cole | 2.2 + 6.1*(1 + 0.31*(w*t)**0.8)/(1 + 0.62*(w*t)**0.8 + (w*t)**1.6) | w 0.1 5, t 0.2 3
drude_lorentz | 1 - 1.9/(w**2 + g**2) + 3.4/(9.5 - w**2) | w 0.3 2.5, g 0.1 1
transmissibility | sqrt((1 + 4*z**2*r**2)/((1 - r**2)**2 + 4*z**2*r**2)) | r 0.1 3, z 0.15 0.8
solar_cell | 3.1*G - 0.002*(exp(2100*V/T) - 1) - V/4.7 | G 0.2 1.2, V 0 0.9, T 280 350
varshni_doping | 1.17 - 0.000473*T**2/(T + 636) - 0.022*n**0.333 | T 20 600, n 0.1 20
caughey_thomas | (65 + 1265/(1 + 0.31*n**0.72))*(300/T)**2.3 | n 0.05 40, T 250 450
fowler_nordheim | 1.5*A*E**2/w*exp(-6.8*w**1.5/E) | A 1 3, E 10 40, w 2 4
steinmetz | 0.8*f*B**1.7 + 0.05*(f*B*d)**2 + 0.3*(f*B)**1.5 | f 0.5 10, B 0.2 1.6, d 0.5 2
langmuir_hinshelwood | 4.2*a*b/(1 + 1.3*a + 0.6*b)**2*exp(4 - 1800/T) | a 0.1 5, b 0.1 5, T 350 550
bet | 2.6*14*p/((1 - p)*(1 + 13*p))*(1 - 0.004*T) | p 0.03 0.8, T 0 80
toth | 5.1*p*b/(1 + (b*p)**0.63)**1.587 | p 0.05 20, b 0.2 3
debye_huckel | -0.509*z**2*sqrt(s)/(1 + 0.33*a*sqrt(s)) + 0.11*s | z 1 3, s 0.01 1, a 3 9
flory_huggins | p*log(p)/N + (1 - p)*log(1 - p) + c*p*(1 - p) | p 0.05 0.95, N 1 10, c 0 2
margules | exp((1 - x)**2*(A + 2*(B - A)*x)) | x 0 1, A 0.2 1.5, B 0.2 1.5
van_laar | A/(1 + A*x/(B*(1 - x)))**2 + log(x) | x 0.05 0.9, A 0.5 2, B 0.5 2
van_deemter | 1.6*d + 1.4*D/u + 0.09*d**2*u/D | d 1 5, D 0.5 3, u 0.3 6
marcus | V**2/sqrt(L*T)*exp(-(G + L)**2/(0.35*L*T)) | V 1 3, L 0.5 1.5, T 2 4, G -1.5 0
mixed_inhibition | 7.2*s/(0.8*(1 + i/1.4) + s*(1 + i/3.7)) | s 0.05 10, i 0 8
ph_optimum | 5.3*s/((0.9 + s)*(1 + 10**(5.4 - p) + 10**(p - 8.1))) | s 0.1 10, p 4 9.5
goldman | 26.7*log((k + 0.05*n + 4.5)/(145 + 0.45*c)) | k 2 20, n 100 160, c 90 130
two_compartments | d*(3.1*exp(-1.9*t) + 0.9*exp(-0.16*t))/w**0.75 | d 1 5, t 0 12, w 0.5 3
emax_baseline | 1.2*exp(-0.07*t) + 4.4*c**1.7/(c**1.7 + 2.9) | t 0 30, c 0.05 10
sodium_gate | 0.1*(V + 40)/(1 - exp(-(V + 40)/10))*3**(T/10 - 0.63) | V -35 40, T 5 30
beddington | 1.8*n*p/(1 + 0.7*n + 0.4*p) - 0.3*p - 0.05*p**2 | n 0.1 8, p 0.1 5
briere_food | 0.0004*T*(T - 9)*sqrt(38 - T)*f/(f + 1.3) | T 10 37, f 0.1 8
sharpe_schoolfield | 0.9*exp(0.08*(T - 20))/(1 + exp(0.45*(T - 33)))*m**0.75 | T 5 42, m 0.2 8
light_inhibition | 6.2*(1 - exp(-0.9*L))*exp(-0.06*L)*n/(n + 0.5) | L 0.1 15, n 0.05 5
chapman_site | 1.9*s**0.9*(1 - exp(-0.035*t))**1.6 + 1.3 | s 10 35, t 2 100
van_genuchten | 0.07 + (p - 0.07)/(1 + (a*h)**1.8)**0.444 | p 0.3 0.55, a 0.5 3, h 0.05 10
manning_channel | (b*y)**1.667/(b + 2*y)**0.667*sqrt(S)/n | b 1 6, y 0.2 3, S 0.1 2, n 1 4
magnus_deficit | 0.611*exp(17.27*T/(T + 237.3))*(1 - h)*(1 + 0.54*u) | T 0 40, h 0.1 0.9, u 0 6
wind_profile | u/0.41*(log(z/r) + 4.7*(z - r)/L) | u 0.1 0.8, z 2 40, r 0.01 0.5, L 20 200
jonswap_tail | 0.78/w**5*exp(-0.74*(9.81/(U*w))**4) | w 0.6 2, U 10 22
ground_motion | 1.1 + 0.62*M - 0.04*M**2 - 1.3*log(sqrt(r**2 + 36)) - 0.35*log(v) | M 4 8, r 1 120, v 0.2 1.5
archie_shale | p**1.9*s**2.1/R + 0.4*v*s | p 0.05 0.35, s 0.2 1, R 0.02 0.2, v 0 0.4
nfw_speed | sqrt(M*(log(1 + r/s) - r/(r + s))/r) | M 1 5, r 0.2 20, s 1 6
miyamoto_nagai | -M/sqrt(R**2 + (2.1 + sqrt(z**2 + 0.3))**2) | M 1 5, R 0 10, z -3 3
friedmann | H*sqrt(m*(1 + z)**3 + (1 - m)*(1 + z)**(3*(1 + w))) | H 0.6 0.8, m 0.1 0.5, z 0 3, w -1.3 -0.6
eggleton | a*0.49*q**0.667/(0.6*q**0.667 + log(1 + q**0.333)) | a 1 5, q 0.05 10
grey_body | M*v**4.7/(exp(4.8*v/T) - 1)/d**2 | M 1 4, v 0.3 5, T 2 6, d 1 3
bethe | z**2/b**2*(log(85*b**2/(1 - b**2)) - b**2) | z 1 4, b 0.2 0.95
klein_nishina | (1 + cos(a)**2)/(1 + E*(1 - cos(a)))**2 | a 0 3.1, E 0.1 3
woods_saxon | -(51 - 33*i)/(1 + exp((r - 1.27*A**0.333)/0.67)) | i 0 0.25, r 0 10, A 20 200
morse_rotor | 4.7*(1 - exp(-1.9*(r - 0.74)))**2 + 0.04*J*(J + 1)/r**2 | r 0.45 3, J 0 6
buckingham | 820*exp(-3.6*r) - 12/r**6 + 1.4*q/r | r 1.2 4, q -1 1
einstein_solid | 3*(h/T)**2*exp(h/T)/(exp(h/T) - 1)**2 + 0.02*T | h 1 4, T 0.4 5
airy_etalon | (1 - R)**2/((1 - R)**2 + 4*R*sin(1.3*d)**2) | R 0.1 0.7, d 0 6
gaussian_beam | P/(1 + 0.4*z**2)*exp(-2*r**2/(1 + 0.4*z**2)) | P 1 4, z -4 4, r 0 2
drag_polar | 0.021*r*v**2 + 0.9*W**2/(r*v**2*A*(1 - 0.04*v)) | r 0.4 1.2, v 3 12, W 1 4, A 6 12
nozzle_area | ((2 + (g - 1)*M**2)/(g + 1))**((g + 1)/(2*g - 2))/M | M 0.3 3, g 1.2 1.67
magic_tyre | F*(1.1 - 0.05*F)*sin(1.6*arctan(9*s)) | F 1 8, s -0.4 0.4
turbine | 0.52*(116/L - 0.4*b - 9.1)*exp(-21/L) + 0.0068*L | L 3 12, b 0 10
ces | 1.3*exp(0.02*t)*(0.35*K**-0.6 + 0.65*L**-0.6)**-1.667 | t 0 30, K 0.5 6, L 0.5 6
nelson_siegel | b + s*(1 - exp(-0.6*t))/(0.6*t) - 1.4*exp(-0.6*t) | b 2 6, s -3 3, t 0.2 15
annuity | P*(1 - ((1 + g)/(1 + r))**n)/(r - g) | P 1 5, g 0 0.03, r 0.04 0.12, n 2 30
shepherd_cell | 3.9 - 0.08*i/(1.05 - q) + 0.35*exp(-14*q) - 0.03*i | i 0.2 3, q 0 0.92
""")
LONG, LONG_UNSEEN = (dict(list(_ALL.items())[half::2]) for half in (0, 1))
